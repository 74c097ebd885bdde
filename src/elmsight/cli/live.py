"""The `live` command."""

from typing import Annotated

from typer import Option

from elmsight.cli import model_kind, options
from elmsight.cli.output import print_message
from elmsight.extras import require_extra

_SOURCE_HELP = "A directory, video, bag or realsense. Default: the browser's camera."
Source = Annotated[str | None, Option("--source", metavar="SOURCE", help=_SOURCE_HELP)]
NoImages = Annotated[bool, Option("--no-images", help="Write no image beside MODEL.")]
Port = Annotated[int, Option(min=0, max=65535, metavar="N", help="On 127.0.0.1; 0 for any free.")]


def serve_page(
    model_path: options.Model,
    read_options: options.ReadOptions,
    source: Source = None,
    faces: options.FacesIfNew = False,
    detector: model_kind.FaceDetector = None,
    no_images: NoImages = False,
    port: Port = 8765,
    device: options.Device = "cpu",
) -> None:
    """Teach and recognize with a camera, on a local page. Create MODEL if it does not exist."""
    with require_extra("live", "The live page"):
        from elmsight.server.app import Server
        from elmsight.server.editor import Editor
        from elmsight.server.player import open_player

    new_model = model_kind.create_recognizer(faces, detector, device)
    editor = Editor(model_path, device, new_model, keeps_images=not no_images)
    model_kind.check_model_kind(editor.model, model_path, faces, detector)
    read_arguments = {
        name: value for name, value in vars(read_options).items() if value is not None
    }
    if source is None and read_arguments:
        raise ValueError("--depth-unit, --intrinsics and --topic require --source.")
    player = None if source is None else open_player(source, **read_arguments)
    server = Server(editor, player, port)
    print(server.address, flush=True)
    images = "" if no_images else f", and recorded images to {editor.images.path}"
    print_message(
        f"Open that address in a browser. Changes are saved to {model_path}{images}; Ctrl+C stops."
    )
    if editor.image_notice:
        print_message(editor.image_notice)
    server.run()
