"""A detector behind HTTP. Only `serve` can be imported without the extra `serve`."""
