"""Reading and writing files, on disk and on the Hub."""
