# Any sequence classifier is read this way, listed or not.
models: unitary/toxic-bert
kind: classifier
