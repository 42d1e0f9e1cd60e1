import pytest

from sweep.control import follow
from sweep.control.image import await_image
from sweep.core.errors import SweepError
from sweep.launch.slurm.image_build import OwnImage


@pytest.fixture
def image(tmp_path, monkeypatch):
    monkeypatch.setattr(follow, "SCHEDULER_POLL_S", (0.001, 0.001))
    return OwnImage(tmp_path / "image.sqsh")


def test_waiting_outlasts_a_failure_of_squeue(image, monkeypatch):
    answers = [SweepError("squeue failed"), "running", None]

    def live_build(_):
        if isinstance(answer := answers.pop(0), SweepError):
            raise answer
        return answer

    monkeypatch.setattr(OwnImage, "live_build", live_build)
    image.path.touch()
    await_image(image)
    assert answers == []


def test_a_build_without_a_log_points_to_the_image_folder(image, monkeypatch):
    monkeypatch.setattr(OwnImage, "live_build", lambda _: None)
    with pytest.raises(SweepError, match=r"cluster\.image_dir"):
        await_image(image)
    image.log.touch()
    with pytest.raises(SweepError, match=r"did not finish: it was cancelled.* See .*image\.log"):
        await_image(image)
