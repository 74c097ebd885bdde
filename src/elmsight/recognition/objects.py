"""The object recognizer."""

from elmsight.recognition.recognizer import Recognizer


class ObjectRecognizer(Recognizer):
    """Recognize objects in color, depth or both, from a few views of each.

    Parameters
    ----------
    preset : {"default", "paper", "paper-fast"}
        The `LDELMFeatures` to use. The paper presets use the paper's classifier too.
    random_state : int, generator or None
    features : "mobilenet", "dinov2", path, `ONNXFeatures` or scikit-learn transformer, optional
        A pretrained network, as `ONNXFeatures` takes it, is added to the default preset's features
        and replaces a paper preset's. Any other transformer replaces LDELM: a clone of it is
        fitted, and receives sequences of `Frame` objects.
    threshold : float
        The confidence below which `identify` and `locate` give the label None.
    device : {"cpu", "cuda", "cuda:N", "torch:cpu"}
    scheduler : str, optional
        The address of a Dask scheduler, whose workers then read the images and extract features.
    detector : {"auto", "tabletop", "dense"}
        What `locate` searches with. "tabletop" needs depth. "dense" is trained, on annotated scenes
        or on cut-outs, and searches in color. With "auto", a model that is fitted on annotations
        uses the dense detector for frames without depth.

    Attributes
    ----------
    classes_, n_stored_ : arrays of shape (n_classes,)
        The sorted labels, and the number of samples of each.
    samples_ : list of Sample
        In the order in which they were taught.
    features_ : the fitted transformer
    preset_ : str
    detector_ : {"tabletop", "dense"}
    locates_ : bool
        Whether the model first crops the most central object from each image.
    keeps_patches_ : bool
        Whether the filters were learned from the images given to `fit`, which removing samples
        cannot undo. It is true of the paper's presets and of models trained by release 0.1.
    validation_ : Validation or None
        The cross-validated results of the last edit. It is None after `load`, and if no class has
        two samples.

    Examples
    --------
    >>> from elmsight.pictures.synthetic import render
    >>> views = [render(kind, 0, azimuth, 30) for kind in (0, 1) for azimuth in range(0, 360, 60)]
    >>> model = ObjectRecognizer(random_state=0).fit(views, ["box"] * 6 + ["ball"] * 6)
    >>> model.predict([render(1, 0, 25, 45)]).tolist()
    ['ball']
    """

    _subject = "object"
