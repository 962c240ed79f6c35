import jax
import numpy as np
import pytest

from mars_jax.variants.forager import Constant, Fourier, Series, Sine, SquareWave, load_series

CLOCKS = np.concatenate([np.arange(300), 2**24 + np.arange(300), 2**31 - 300 + np.arange(300)])
DATED = "date,temperature\n2024-01-01,1.5\n2024-01-02,-2.0\n2024-01-03,4.25\n"
ECAD = """EUROPEAN CLIMATE ASSESSMENT & DATASET, a made-up station

FILE FORMAT (MISSING VALUE CODE IS -9999):
01-06 SOUID: Source identifier
08-15 DATE : Date YYYYMMDD

 SOUID,    DATE,   TG, Q_TG
    77,20240101,   15,    0
    77,20240102,-9999,    9
    77,20240103,  -20,    0
    77,20240104,  999,    1
    77,20240105, 42.5,    0
"""


def fourier(clocks):
    weights, phases = Fourier(3, 100, 4, 2).harmonics()
    return np.sin(2 * np.pi * np.outer(clocks % 100, [1, 2, 3, 4]) / 100 + phases) @ weights


@pytest.mark.parametrize(
    ("schedule", "closed_form"),
    [
        (Constant(2), lambda t: 2 + 0 * t),
        (Sine(70, 2, 1, 0.25), lambda t: 1 + 2 * np.cos(2 * np.pi * t / 70)),
        (SquareWave(10, 3, -1), lambda t: np.where(t // 5 % 2, -1, 3)),
        (Fourier(3, 100, 4, 2), fourier),
        (Series((5, 15, 10), hold=7), lambda t: np.array([-1, 1, 0])[t // 7 % 3]),
    ],
)
def test_schedules_match_their_closed_forms(schedule, closed_form):
    found = jax.vmap(schedule)(CLOCKS.astype(np.int32))
    np.testing.assert_allclose(found, closed_form(CLOCKS), atol=1e-5)


def test_a_fourier_series_peaks_at_its_amplitude():
    assert np.abs(fourier(CLOCKS)).max() == pytest.approx(2, rel=0.01)


def load(tmp_path, content, **options):
    (tmp_path / "series").write_text(content, encoding="utf-8-sig", newline="\r\n")
    return load_series(tmp_path / "series", **options)


@pytest.mark.parametrize(
    "content",
    [
        DATED,
        DATED.partition("\n")[2],
        "Gale crater, 2024\n\n" + DATED.replace(",", ";").replace(".", ",") + ";\n",
        DATED.replace("2024-01-02", "2024-01-01,NA\n2024-01-01,\n2024-01-02"),
        "1.5\n-2\n\nNaN\n4.25",
        "temperature\n1,5\n−2\n4,25\n",
        "temp,day\n1.5,01.01.2024\n-2,02.01.2024\n4.25,03.01.2024",
        DATED.replace("\n", ",note\n"),
        ECAD,
        ECAD.replace(" SOUID,", "STAID, SOUID,").replace("    77,", "  5,    77,"),
    ],
)
def test_files_as_people_save_them(tmp_path, content):
    assert load(tmp_path, content).values == (1.5, -2, 4.25)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("date,temperature\n", "the series is empty"),
        ("3\n3\n3.0\n", "the series is constant"),
        (DATED.replace("-2.0", "cold"), "line 3: the value must be a finite number"),
        (DATED + "Total,3.75", "line 5: the row has no date"),
        ("1,5\n2,7\n3,1\n", "decimal or between two columns"),
        ("day,low,high\n1,2,3\n2,4,9\n", "name the values' with column="),
    ],
)
def test_unusable_series_are_named(tmp_path, content, cause):
    with pytest.raises(ValueError, match=cause):
        load(tmp_path, content)


def test_a_column_can_be_named(tmp_path):
    assert load(tmp_path, "day,Low,High\n1,2,3\n2,4,9\n", column="Low").values == (2, 4)
