"""For `ray job submit`: `tinyomni export` with the same options.

ray job submit --working-dir . -- python jobs/build_dataset.py s3://archive/text --format webdataset --to s3://sets/v1
"""

import sys

from tinyomni.cli import app

if __name__ == "__main__":
    app(["export", *sys.argv[1:]], prog_name="tinyomni")
