"""The evaluation report on a phone's screen."""

from types import SimpleNamespace

import numpy as np
from browsers import Page

from elmsight.evaluation.report import write_report
from elmsight.evaluation.scoring import Evaluation


def test_the_report_is_legible_at_375_pixels(driver, tmp_path):
    labels = np.array([f"Organic-Whole-Milk-{index}" for index in range(40)])
    images, is_unknown = [np.zeros((8, 8, 3), np.uint8)] * 40, np.arange(40) > 35
    result = Evaluation(images, labels, np.roll(labels, 1), np.linspace(0, 1, 40), is_unknown, 0.5)
    write_report(tmp_path / "report.html", "title", SimpleNamespace(features_=None), result)
    (page := Page(driver)).open_address((tmp_path / "report.html").as_uri(), 375, 700)
    assert page.run_script("return document.documentElement.scrollWidth") <= 375
    assert page.find_element("svg text").rect["height"] >= 10
    assert driver.find_element("xpath", "//td[contains(., 'Milk')]").rect["width"] >= 100
