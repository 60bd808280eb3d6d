"""Prints what nvFuser the Python that runs it has, as JSON. It imports neither nvFuser nor fuseir."""

from __future__ import annotations

import json
import os
import re
from importlib.util import find_spec
from pathlib import Path


def folder_of(module: str) -> Path | None:
    spec = find_spec(module)
    return Path(spec.origin).parent if spec and spec.origin else None


def main() -> None:
    modules = {"legacy": "nvfuser", "direct": "nvfuser_direct"}
    folders = {api: folder for api, module in modules.items() if (folder := folder_of(module))}
    torch = folder_of("torch")
    texts = [path.read_text() for folder in folders.values() for path in folder.glob("version.py")]
    version = re.search(r"""_version_str\s*=\s*['"]([^'"]+)""", "\n".join(texts))
    sites = [folder.parent for folder in folders.values()]
    binaries = [path for site in sites for glob in ("nvfuser*/*.so", "nvfuser*/lib/*.so") for path in site.glob(glob)]
    others = [torch.parent] if torch else []
    nvidia = find_spec("nvidia")
    others += [Path(path).parent for path in (nvidia and nvidia.submodule_search_locations) or ()]
    facts = {
        "apis": list(folders),
        "version": version and version[1],
        "torch": torch is not None,
        "paths": list(dict.fromkeys(map(str, sites + others))),
        "distributions": [p.stem.split("-")[-1] for site in sites for p in site.glob("nvfuser*.dist-info")],
        "stamp": f"{sites[:1]} {max((os.path.getmtime(p) for p in binaries if p.exists()), default=0)}",
    }
    print(json.dumps(facts))


if __name__ == "__main__":
    main()
