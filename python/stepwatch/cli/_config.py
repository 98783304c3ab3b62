from pathlib import Path

import click

from stepwatch import _core


@click.command()
@click.option("--cflags", is_flag=True, help="Compiler flags for C++.")
@click.option("--libs", is_flag=True, help="Linker flags.")
@click.option("--include-dir", is_flag=True, help="The headers' folder, as for C.")
@click.option("--cmake-dir", is_flag=True, help="The value for -Dstepwatch_DIR.")
def config(cflags: bool, libs: bool, include_dir: bool, cmake_dir: bool) -> None:
    """Print what builds C or C++ against this installation.

    Code built this way records into the same tree as Python.

    \b
    c++ engine.cpp $(stepwatch config --cflags --libs)
    """
    if not (cflags or libs or include_dir or cmake_dir):
        raise click.UsageError("give at least one of --cflags, --libs, --include-dir, --cmake-dir")
    root = Path(_core.__file__).parent
    flags = []
    if cflags:
        flags += ["-std=c++20", f"-I{root / 'include'}"]
    if libs:
        flags += [f"-L{root / 'lib'}", f"-Wl,-rpath,{root / 'lib'}", "-lstepwatch"]
    if flags:
        click.echo(" ".join(flags))
    if include_dir:
        click.echo(root / "include")
    if cmake_dir:
        click.echo(root / "lib" / "cmake" / "stepwatch")
