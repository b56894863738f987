#!/usr/bin/env python3
"""A task looks first, changes only what differs, and says whether it did. Its parameters arrive as JSON on stdin."""

import json
import sys
from pathlib import Path
from typing import Any


def run(parameters: dict[str, Any]) -> dict[str, Any]:
    file = Path.home() / ".keelbolt-hello"
    wanted = parameters["text"] + "\n"
    if file.exists() and file.read_text() == wanted:
        return {"changed": False}
    if not parameters.get("_noop"):
        file.write_text(wanted)
    return {"changed": True, "changes": [{"action": "write", "resource": "~/.keelbolt-hello"}]}


if __name__ == "__main__":
    try:
        print(json.dumps(run(json.load(sys.stdin))))
    except OSError as error:
        print(json.dumps({"_error": {"kind": "site/hello-failed", "msg": str(error)}}))
        sys.exit(1)
