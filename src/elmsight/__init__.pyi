from .core.frame import Frame as Frame
from .core.region import Region as Region
from .datasets.directory import read_folder as read_folder
from .detection.faces.detector import find_faces as find_faces
from .detection.tabletop.detector import find_objects as find_objects
from .elm.estimators.autoencoder import DeepELM as DeepELM
from .elm.estimators.autoencoder import ELMAutoencoder as ELMAutoencoder
from .elm.estimators.boosting import AdaBoostELMClassifier as AdaBoostELMClassifier
from .elm.estimators.tabular import ELMClassifier as ELMClassifier
from .elm.estimators.tabular import ELMRegressor as ELMRegressor
from .elm.estimators.tabular import KernelELMClassifier as KernelELMClassifier
from .elm.estimators.tabular import KernelELMRegressor as KernelELMRegressor
from .features.lbp.extractor import LBPFeatures as LBPFeatures
from .features.ldelm.extractor import LDELMFeatures as LDELMFeatures
from .features.onnx.extractor import ONNXFeatures as ONNXFeatures
from .io.reading import read_frame as read_frame
from .io.reading import read_frames as read_frames
from .persistence.model_file import load as load
from .persistence.model_file import save as save
from .recognition.faces import FaceRecognizer as FaceRecognizer
from .recognition.objects import ObjectRecognizer as ObjectRecognizer
from .recognition.results import Identity as Identity
from .recognition.results import Sighting as Sighting
from .recognition.results import TrackedSighting as TrackedSighting
from .recognition.samples import Sample as Sample
from .tracking.tracker import Tracker as Tracker

__version__: str
