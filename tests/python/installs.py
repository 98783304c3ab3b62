"""Fresh environments, as a new user has them."""

import shutil
import sysconfig

from support import PYTHON, REPOSITORY, run

LONG = 1800


def fresh_environment(folder, python=PYTHON):
    """Return the folder of its programs."""
    run(python, "-m", "venv", folder)
    return folder / "bin"


def check_first_example(tools, folder):
    """Run the README's first example there. Its torch is borrowed, which saves gigabytes."""
    (packages,) = tools.parent.glob("lib/python*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    where = run(tools / "python", "-c", "import stepwatch; print(stepwatch.__file__)", cwd=folder)
    assert where.stdout.startswith(str(packages))

    shutil.copy(REPOSITORY / "examples/unmodified/slow_dataset.py", folder)
    command = ["stepwatch", "run", "--", "python", "slow_dataset.py"]
    report = " ".join(run(*command, cwd=folder, env={"PATH": tools}).stderr.split())
    assert "100 steps in" in report
    assert "encode (slow_dataset.py:16)" in report


def build_with_subdirectory(folder, target):
    """Build a target of a project that adds the checkout, with no Python. Return its path."""
    (folder / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.20)
        project(engine LANGUAGES CXX)
        add_subdirectory("{REPOSITORY}" stepwatch)
        add_executable(engine engine.cpp)
        target_link_libraries(engine PRIVATE stepwatch::stepwatch)
    """)
    (folder / "engine.cpp").write_text("""
        #include <iostream>
        #include <stepwatch/stepwatch.hpp>
        int main() {
          { STEPWATCH_SECTION("forward"); }
          stepwatch::step();
          std::cout << stepwatch::format_table(stepwatch::snapshot());
        }
    """)
    no_python = [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ("Python", "Python3")]
    run("cmake", "-S", folder, "-B", folder / "build", "-G", "Ninja", *no_python)
    run("cmake", "--build", folder / "build", "--target", target, timeout=LONG)
    return folder / "build" / target
