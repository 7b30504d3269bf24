"""Read and write text, JSON, YAML, table and Excel files."""
