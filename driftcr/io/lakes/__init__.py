"""Which files a path stands for: folders, globs, buckets, and the tables in them."""
