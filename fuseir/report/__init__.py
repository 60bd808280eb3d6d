"""What people see: tables, Markdown, dot and HTML."""
