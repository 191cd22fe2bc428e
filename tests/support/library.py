"""Documents for a real index."""

import subprocess

PHOTOSYNTHESIS = (
    "# Photosynthesis\n\nChlorophyll absorbs red and blue light. "
    + "The energy splits water and fixes carbon into sugar. " * 8
    + "The last step happens in the stroma."
)
CHINESE = "细胞呼吸在线粒体中进行。葡萄糖被氧化，释放出能量。"


def pdf_of(python, *pages, title=""):
    """Made with the PDF library in DeepTutor's environment."""
    script = (
        "import sys, pymupdf\n"
        "pdf = pymupdf.open()\n"
        "for text in sys.stdin.read().split('\\f'):\n"
        "    pdf.new_page().insert_textbox((20, 20, 580, 830), text, fontsize=5)\n"
        "pdf.set_metadata({'title': sys.argv[1]})\n"
        "sys.stdout.buffer.write(pdf.tobytes())"
    )
    return subprocess.run(
        [python, "-c", script, title], input="\f".join(pages).encode(), capture_output=True, check=True
    ).stdout


def science_files(python):
    return {
        "plants/photosynthesis.md": PHOTOSYNTHESIS.encode(),
        "呼吸.txt": CHINESE.encode(),
        "volcanoes.pdf": pdf_of(python, "Contents and preface.", "Magma erupts from a volcano as lava."),
    }
