host: github
repo: python/cpython
revision: fa7a6f23036537567592647d15f043722c7144ad  # v3.11.7
license: PSF-2.0
credit: Python Software Foundation (python/cpython)
note: Copyright 2001-2023 Python Software Foundation; All Rights Reserved. Files are cut into blocks and rearranged.
sources:
  python_stdlib:
    role: haystack
    kind: code
    columns: {text: text}
    files: [
      Lib/_pydecimal.py, Lib/_pyio.py, Lib/argparse.py, Lib/ast.py, Lib/calendar.py, Lib/codecs.py, Lib/configparser.py,
      Lib/contextlib.py, Lib/csv.py, Lib/dataclasses.py, Lib/difflib.py, Lib/dis.py, Lib/doctest.py, Lib/enum.py,
      Lib/fractions.py, Lib/functools.py, Lib/gettext.py, Lib/gzip.py, Lib/heapq.py, Lib/inspect.py, Lib/ipaddress.py,
      Lib/locale.py, Lib/mailbox.py, Lib/optparse.py, Lib/os.py, Lib/pdb.py, Lib/pickle.py, Lib/pickletools.py,
      Lib/platform.py, Lib/pprint.py, Lib/pydoc.py, Lib/random.py, Lib/shutil.py, Lib/statistics.py, Lib/tarfile.py,
      Lib/tempfile.py, Lib/threading.py, Lib/traceback.py, Lib/turtle.py, Lib/typing.py,
    ]
