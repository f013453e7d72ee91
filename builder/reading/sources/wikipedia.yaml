repo: wikimedia/wikipedia
revision: b04c8d1ceb2f5cd4588862100d08de323dccfbaa
license: CC-BY-SA-3.0
credit: Wikipedia's authors (wikimedia/wikipedia)
note: Articles are cut into passages and rearranged. Wikipedia also offers them under the GFDL.
role: haystack
kind: prose
columns: {text: text, origin: url}
sources:
  wikipedia_en:
    files: 20231101.en/train-*-of-00041.parquet
    documents: 32000
    skip: {title: '^(Lists?|Index|Outline) of |\(disambiguation\)$', text: '\A.{0,200}\b(may|can)( also)? refer to\b'}
    expected: {files: 41}
  wikipedia_zh:
    files: 20231101.zh/train-*-of-00006.parquet
    documents: 12000
    skip: {title: '列表|消歧[义義]', text: '\A.{0,100}可[以能]?(是)?指[：:]'}
    expected: {files: 6}
