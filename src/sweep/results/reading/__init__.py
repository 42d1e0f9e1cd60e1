"""Reads run folders, JSONL and Parquet as tables of rows."""
