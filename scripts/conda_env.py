"""Installs packages from conda-forge into a new folder: conda_env.py FOLDER PLATFORM PACKAGE..."""

import asyncio
import os
import shutil
import sys

from rattler import GenericVirtualPackage, PackageName, Subdir, Version, install, solve
from rattler.package import BuildString

# Debian 12's. They are stated and not detected, since the platform may be an emulated one.
SYSTEM = {"__unix": "0", "__linux": "6.1", "__glibc": "2.36"}


async def create(folder: str, platform: str, *packages: str) -> None:
    system = [
        GenericVirtualPackage(PackageName(name), Version(at), BuildString("0")) for name, at in SYSTEM.items()
    ]
    records = await solve(
        ["conda-forge"], packages, platforms=[Subdir(platform), Subdir("noarch")], virtual_packages=system
    )
    shutil.rmtree(folder, ignore_errors=True)
    await install(records, folder, platform=Subdir(platform), show_progress=False)


if __name__ == "__main__":
    asyncio.run(create(*sys.argv[1:]))
    os._exit(0)  # Rattler's threads can abort the process while Python shuts down.
