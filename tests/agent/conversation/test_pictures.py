import pytest

from agent.conversation.pictures import checked_picture
from agent.errors import RefusedError
from tests.support.pictures import picture


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "GIF", "WEBP"])
def test_a_picture_that_is_cut_short_is_refused(kind):
    checked_picture(whole := picture(kind, (600, 600)))
    with pytest.raises(RefusedError):
        checked_picture(whole[: len(whole) // 2])
