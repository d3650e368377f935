from io import BytesIO

from PIL import Image


def picture(size=(2, 2), kind="PNG"):
    Image.new("RGB", size, "red").save(saved := BytesIO(), kind)
    return saved.getvalue()
