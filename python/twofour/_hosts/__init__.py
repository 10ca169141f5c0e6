"""Other runtimes: their plug-ins, and their files."""
