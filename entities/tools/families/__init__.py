"""One module or folder for each tool family, named after its grant and defining `FAMILY`."""
