"""Arrays and records from the kinds of file that several formats are built on."""
