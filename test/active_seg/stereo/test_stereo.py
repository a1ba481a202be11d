import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from active_seg import StereoMatcher
from active_seg.stereo.coarse_match import CoarseMatch
from active_seg.stereo.row_offsets import measure_row_offsets, move_rows


def shifted(image, disparity):
    """The right view of a wall at this disparity."""
    move = np.array([[1, 0, -disparity], [0, 1, 0]], float)
    return cv2.warpAffine(image, move, image.shape[1::-1], flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_WRAP)


@given(
    width=st.integers(100, 300),
    height=st.integers(16, 300),
    disparity=st.integers(-30, 30),
    below=st.integers(0, 40),
    above=st.integers(1, 40),
)
def test_any_size_and_range_finds_a_shift_up_to_both_borders(texture, width, height, disparity, below, above):
    left = texture(width, height)
    found = StereoMatcher(min_disparity=disparity - below, num_disparities=below + above).match(
        left, shifted(left, disparity)
    )
    visible = found[:, max(disparity, 0) + 4 : width + min(disparity, 0) - 4]
    assert found.dtype == np.float32
    assert np.all(np.mean(np.abs(visible - disparity) < 0.5, axis=0) > 0.9)


@pytest.mark.parametrize("disparity", [7.25, 7.5, -3.7])
def test_values_are_sub_pixel(texture, disparity):
    left = cv2.GaussianBlur(texture(200, 100), (0, 0), 0.7)
    found = StereoMatcher(min_disparity=-16, num_disparities=32).match(left, shifted(left, disparity))
    assert np.nanmean(found[:, 20:-20]) == pytest.approx(disparity, abs=0.12)


@pytest.mark.parametrize("disparity", [-120, 0, 200])
def test_the_range_finds_itself(texture, disparity):
    left = texture(640, 200)
    matcher = StereoMatcher()
    assert np.nanmedian(matcher.match(left, shifted(left, disparity))) == pytest.approx(disparity, abs=0.1)
    assert disparity in matcher.searched


def test_more_than_256_disparities(texture):
    left = texture(700, 64)
    assert np.nanmedian(StereoMatcher(num_disparities=400).match(left, shifted(left, 333))) == pytest.approx(
        333, abs=0.1
    )


def card_before_a_wall(texture):
    left, card = texture(240, 400), texture(60, 200, seed=1)
    right = shifted(left, 4)
    left[100:300, 120:180], right[100:300, 96:156] = card, card
    return left, right


def test_an_occlusion_is_unknown_or_filled_from_behind(texture):
    sparse, dense = (
        StereoMatcher(num_disparities=32, dense=dense).match(*card_before_a_wall(texture))
        for dense in (False, True)
    )
    assert np.isnan(sparse[110:290, 103:117]).mean() > 0.9
    assert np.mean(np.abs(dense[110:290, 103:117] - 4) < 1) > 0.9
    assert np.isfinite(dense).all()
    assert np.abs(sparse[110:290, 126:174] - 24).max() < 0.5


def test_a_plain_slanted_table_is_filled_from_its_plane(texture):
    ys, xs = np.mgrid[:240, :320].astype(np.float32)
    true = 6 + 0.12 * ys + 0.02 * xs
    surface = texture(320, 240)[..., 0].copy()
    surface[60:180, :220] = 200  # reaches the border, so its rows have a match on one side only
    rng, shares = np.random.default_rng(0), []
    for _ in range(8):
        left, right = (
            (each + rng.normal(0, 1, each.shape)).clip(0, 255).astype(np.uint8)
            for each in (cv2.remap(surface, xs - true, ys, cv2.INTER_CUBIC), surface)
        )
        found = StereoMatcher(num_disparities=48, dense=True).match(left, right)
        shares.append(np.mean(np.abs(found - true)[66:174, 40:215] < 0.5))
    assert np.mean(shares) > 0.75


@given(seed=st.integers(0, 10**6), middle=st.floats(-0.6, 0.6), slope=st.floats(-0.4, 0.4))
def test_rows_that_are_slightly_out_of_line_are_measured(texture, seed, middle, slope):
    left = cv2.GaussianBlur(texture(320, 240, seed)[..., 0], (0, 0), 0.8)
    ys, xs = np.mgrid[:240, :320].astype(np.float32)
    below = (middle + slope * (xs / 160 - 1)).astype(np.float32)
    right = cv2.remap(left, xs + 9, ys - below, cv2.INTER_LANCZOS4)
    offsets = measure_row_offsets(left, right, CoarseMatch(np.full((60, 80), 9.4, np.float32), 2))
    assert np.abs((0 if offsets is None else offsets) - below[:, 32::64]).max() < 0.16
    assert np.abs(move_rows(right, offsets)[8:-8, :-20] - left[8:-8, 9:-11].astype(int)).mean() < 2


def test_video_finds_an_object_that_appears_outside_the_last_range(texture):
    left, right = card_before_a_wall(texture)
    wall, matcher = texture(240, 400), StereoMatcher()
    first, second = (matcher.match_next(wall, shifted(wall, 4)) for _ in range(2))
    assert np.array_equal(first, second, equal_nan=True) and 24 not in matcher.searched
    assert np.mean(np.abs(matcher.match_next(left, right)[110:290, 126:174] - 24) < 0.5) > 0.99


@pytest.mark.parametrize("disparity", [-30, 50])
def test_a_window_is_matched_up_to_its_edges_and_the_rest_is_unknown(texture, disparity):
    left = texture(320, 240)
    found = StereoMatcher(window=0.5).match(left, shifted(left, disparity))
    assert np.all(np.mean(np.abs(found[60:180, 80:240] - disparity) < 0.5, axis=0) > 0.9)
    found[60:180, 80:240] = np.nan
    assert np.isnan(found).all()


@given(width=st.integers(16, 90), height=st.integers(16, 90), dense=st.booleans(), window=st.floats(0.05, 1))
def test_the_smallest_and_oddest_images_give_values_within_the_range(texture, width, height, dense, window):
    left = texture(width, height)
    found = StereoMatcher(num_disparities=6, dense=dense, window=window).match(left, shifted(left, 2))
    assert found.shape == (height, width) and not np.any((found < -1.5) | (found > 6.5))
    assert np.nanmedian(found) == pytest.approx(2, abs=0.3)


def test_threads_and_earlier_pairs_change_nothing(texture):
    used = StereoMatcher(threads=2)
    used.match(texture(300, 500, 3), texture(300, 500, 4))
    assert np.array_equal(
        used.match(*card_before_a_wall(texture)),
        StereoMatcher().match(*card_before_a_wall(texture)),
        equal_nan=True,
    )


@pytest.mark.parametrize("settings", [{}, {"num_disparities": 64}, {"num_disparities": 64, "dense": True}])
def test_blank_images_give_nothing(settings):
    blank = np.full((60, 80, 3), 90, np.uint8)
    assert np.isnan(StereoMatcher(**settings).match(blank, blank)).all()


def test_bad_input_is_named(texture):
    with pytest.raises(ValueError, match="right image is 90×60, but 80×60"):
        StereoMatcher().match(texture(80, 60), texture(90, 60))
    with pytest.raises(ValueError, match="uint8"):
        StereoMatcher().match(np.zeros((60, 80)), np.zeros((60, 80)))
    with pytest.raises(ValueError, match="limits"):
        StereoMatcher().match(*[np.zeros((16, 9000), np.uint8)] * 2)
    with pytest.raises(ValueError, match="1024"):
        StereoMatcher(num_disparities=5000)
    with pytest.raises(ValueError, match="did you mean 'dense'"):
        StereoMatcher(dence=True)


def test_the_correlation_check_drops_matches_in_noise_and_keeps_true_ones(texture):
    rng = np.random.default_rng(0)
    left, right = (rng.normal(60, 3, (120, 240)).astype(np.uint8) for _ in range(2))
    left[30:90, 100:160] = right[30:90, 92:152] = texture(60, 60)[..., 0]
    outside = np.ones(left.shape, bool)
    outside[27:93, 97:163] = False
    loose, strict = (
        StereoMatcher(num_disparities=16, least_correlation=each).match(left, right) for each in (0, 0.85)
    )
    assert np.isfinite(loose[outside]).mean() > 0.05 and not np.isfinite(strict[outside]).any()
    assert np.mean(np.abs(strict[33:87, 103:157] - 8) < 0.5) > 0.95
