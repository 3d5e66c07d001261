"""Delta and Iceberg tables, and files on S3. Each needs its extra."""
