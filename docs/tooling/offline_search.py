"""A MkDocs hook that makes the search work in a site opened from local files, with no network.

The theme searches in a web worker, and browsers refuse to load a worker from a file:// URL. The
`offline` plugin's remedy is a script from a CDN. This replaces it with a script that holds the
worker's source and starts it from a blob: URL, which browsers allow.
"""

import json

from mkdocs.structure.files import File

SCRIPT = "assets/javascripts/search-worker.js"
TEMPLATE = """\
window.Worker = class extends Worker {
  constructor() {
    super(URL.createObjectURL(new Blob([%s], {type: "text/javascript"})));
  }
};
"""


def on_config(config):
    config.extra["polyfills"] = [SCRIPT]


def on_files(files, config):
    (worker,) = (file for file in files.javascript_files() if "/workers/search." in file.src_uri)
    files.append(
        File.generated(config, SCRIPT, content=TEMPLATE % json.dumps(worker.content_string))
    )
