import gc
import os

# Tests run side by side on small data, where a library's own threads and frequent collections only take time.
os.environ.setdefault("POLARS_MAX_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
gc.set_threshold(200_000, 20, 20)
