from pathlib import Path

import click

from stepwatch import _core


@click.command()
@click.option("--cflags", is_flag=True, help="Compiler flags for C, and for C++ with GCC.")
@click.option("--cxxflags", is_flag=True, help="Compiler flags for C++ with any compiler.")
@click.option("--libs", is_flag=True, help="Linker flags.")
@click.option("--include-dir", is_flag=True, help="The headers' folder.")
@click.option("--cmake-dir", is_flag=True, help="The value for -Dstepwatch_DIR.")
def config(cflags: bool, cxxflags: bool, libs: bool, include_dir: bool, cmake_dir: bool) -> None:
    """Print the flags to build C or C++ code with stepwatch.

    Code built this way records into the same run as the Python code that calls it.

    \b
    cc engine.c $(stepwatch config --cflags --libs)
    c++ engine.cpp $(stepwatch config --cxxflags --libs)
    """
    if not (cflags or cxxflags or libs or include_dir or cmake_dir):
        raise click.UsageError(
            "give at least one of --cflags, --cxxflags, --libs, --include-dir, --cmake-dir"
        )
    root = Path(_core.__file__).parent
    flags = []
    if cxxflags:
        flags += ["-std=c++20"]
    elif cflags:
        # C compilers refuse -std=c++20. GCC's specs give it to C++ alone, and Clang ignores them.
        specs = root / "lib" / "stepwatch" / "cxx20.specs"
        flags += [f"-specs={specs}", "-Wno-unused-command-line-argument"]
    if cflags or cxxflags:
        flags += [f"-I{root / 'include'}"]
    if libs:
        flags += [f"-L{root / 'lib'}", f"-Wl,-rpath,{root / 'lib'}", "-lstepwatch"]
    if flags:
        click.echo(" ".join(flags))
    if include_dir:
        click.echo(root / "include")
    if cmake_dir:
        click.echo(root / "lib" / "cmake" / "stepwatch")
