from io import BytesIO

from fpdf import FPDF


def document(*pages):
    """A page is its text, or the bytes of a picture."""
    made = FPDF()
    made.set_title("Río report")
    made.set_font("helvetica", size=4)
    for page in pages:
        made.add_page()
        made.image(BytesIO(page)) if isinstance(page, bytes) else made.multi_cell(0, text=page)
    return bytes(made.output())
