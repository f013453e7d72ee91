"""Writing a release's files, checking its rows, and uploading it."""
