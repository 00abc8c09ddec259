import io

from PIL import Image

from tests.support.stand_in import says


def picture(kind="PNG", size=(8, 8)):
    Image.new("RGB", size, "red").save(file := io.BytesIO(), kind)
    return file.getvalue()


PNG = picture()


async def describes_pictures(request, seen):
    sent = str(seen.body["messages"])
    answer = "I see it." if "image_url" in sent else "I see nothing."
    return await says("A red square." if "one short line" in sent else answer)(request, seen)
