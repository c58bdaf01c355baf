"""A contact sheet of labeled Shapeset images."""

from PIL import Image, ImageDraw, ImageFont

from glorot.data.shapeset.generator import CLASSES, SHAPES, shapeset

CELL_SIZE, MARGIN, CAPTION_HEIGHT = 128, 8, 24  # in pixels


def render_sample_sheet(
    row_count: int = 5, column_count: int = 10, seed: int = 0, size: int = 32
) -> Image.Image:
    """Return a grid of the first images of the training stream `seed`, each above its class."""
    images, labels = shapeset(row_count * column_count, seed, size=size)
    side = max(1, CELL_SIZE // size) * size  # an integer multiple keeps the pixels square
    width, height = side + MARGIN, side + CAPTION_HEIGHT + MARGIN
    sheet_size = column_count * width + MARGIN, row_count * height + MARGIN + CAPTION_HEIGHT
    sheet = Image.new("L", sheet_size, "white")
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(16)
    for index, (image, label) in enumerate(zip(images, labels, strict=True)):
        row, column = divmod(index, column_count)
        left, top = MARGIN + column * width, MARGIN + row * height
        # Shapeset's images are indexed [x, y], and Pillow's [y, x].
        enlarged = Image.fromarray(image.T).resize((side, side), Image.Resampling.NEAREST)
        sheet.paste(enlarged, (left, top))
        draw.rectangle((left - 1, top - 1, left + side, top + side), outline="gray")
        draw.text((left + side / 2, top + side + 4), CLASSES[label], font=font, anchor="ma")
    legend = ", ".join(f"{shape[0].upper()}: {shape}" for shape in SHAPES)
    draw.text((MARGIN, sheet.height - CAPTION_HEIGHT), legend, font=font)
    return sheet
