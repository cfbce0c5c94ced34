"""For cron: `tinyomni run` with the same options, then the output's status for the night's log.

ray job submit --working-dir . -- python jobs/nightly.py s3://archive/uploads --out s3://archive/text
"""

import sys

from tinyomni.cli import app

if __name__ == "__main__":
    app(["run", "--status", *sys.argv[1:]], prog_name="tinyomni")
