"""The command line: parsing, prompts and printing only."""
