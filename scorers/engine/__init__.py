"""Running a model in this process, with each shared prefix computed once."""
