"""Files, scratch and output folders, symbol tables, and OpenFst's and torch's containers."""
