"""An image model's agreement with its dense original, on pictures of objects in front of scenery.

apt install tuxpaint-stamps-default mate-backgrounds
python bench/images.py MODEL -o FOLDER

The first package has the cut-out objects, and the second the scenery. No object or scene is used
for both calibration and scoring. FOLDER keeps each result, so a second run measures only what is
missing. OMP_NUM_THREADS sets the threads.
"""

import argparse
import random
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from _command import Figures, recorded, run
from PIL import Image, ImageOps

METHODS = ("reconstruct", "sparsegpt", "wanda", "magnitude")
CALIBRATION_IMAGES, HELD_OUT_IMAGES, SCORING_IMAGES = 128, 16, 128
SIDE = 256
SMALLEST_OBJECT = 128  # pixels
TRAINING_IMAGES, WITH_OBJECT = 12_000, 0.7
TRAINING_PHOTOS = "backgrounds/mate/nature/*.jpg", "backgrounds/*.jpg", "doc/opencv-doc/**/*.jpg"
SMALLEST_PHOTO = 15_000  # bytes: most smaller ones are diagrams


def find_objects(share: Path) -> list[Path]:
    """Leaves out letters, signs and cartoons, and what is too small to show any texture."""
    stamps = share / "tuxpaint/stamps"
    return [
        path
        for path in sorted(stamps.rglob("*.png"))
        if not any(w in str(path.relative_to(stamps)) for w in ("symbols", "cartoon", "mirror"))
        and max(Image.open(path).size) >= SMALLEST_OBJECT
    ]


def _square_of(photo: Image.Image, chance: random.Random) -> Image.Image:
    side = round(min(photo.size) * chance.uniform(0.3, 1))
    left, top = (chance.randint(0, size - side) for size in photo.size)
    return photo.resize((SIDE, SIDE), box=(left, top, left + side, top + side))


def _fitted(cutout: Image.Image, chance: random.Random) -> Image.Image:
    room = round(SIDE * chance.uniform(0.5, 0.9))
    return ImageOps.contain(cutout, (room, room))


def write_images(objects: Sequence[Path], scenes: Sequence[Path], folder: Path) -> None:
    """Each object once, over half to nine tenths of the width of a random square of a scene."""
    folder.mkdir(parents=True, exist_ok=True)
    photos, chance = [Image.open(path).convert("RGB") for path in scenes], random.Random(0)
    for index, path in enumerate(objects):
        image = _square_of(photos[index % len(photos)], chance)
        cutout = _fitted(Image.open(path).convert("RGBA"), chance)
        image.paste(cutout, ((SIDE - cutout.width) // 2, (SIDE - cutout.height) // 2), cutout)
        image.save(folder / f"{index:03}.png", compress_level=1)


def write_data(share: Path, folder: Path) -> tuple[list[Path], list[Path]]:
    """Gives the objects and scenes of the scoring images."""
    objects = find_objects(share)
    scenes = sorted((share / "backgrounds/mate/nature").glob("*.jpg"))
    split = CALIBRATION_IMAGES + HELD_OUT_IMAGES
    if len(objects) < split + SCORING_IMAGES or len(scenes) < 2:
        sys.exit(f"{share} lacks the images: apt install tuxpaint-stamps-default mate-backgrounds")
    random.Random(0).shuffle(objects)
    scoring = objects[split : split + SCORING_IMAGES], scenes[1::2]
    write_images(objects[:split], scenes[::2], folder / "calibration")
    write_images(*scoring, folder / "scoring")
    return scoring


def write_training_data(share: Path, folder: Path) -> None:
    """Also many varied images to train on, from every object and photo that scoring leaves over."""
    scoring = {path for part in write_data(share, folder) for path in part}

    def others(*patterns: str) -> list[Path]:
        found = [sorted(share.glob(pattern)) for pattern in patterns]
        if not all(found):
            sys.exit(f"{share} lacks the photos: apt install opencv-doc lomiri-wallpapers-16.04")
        return [path for paths in found for path in paths if path not in scoring]

    objects = [
        Image.open(path).convert("RGBA")
        for path in others("tuxpaint/stamps/**/*.png")
        if not any(word in str(path.relative_to(share)) for word in ("symbols", "mirror"))
    ]
    photos = [
        ImageOps.contain(Image.open(path).convert("RGB"), (3 * SIDE, 3 * SIDE))
        for path in others(*TRAINING_PHOTOS)
        if path.stat().st_size >= SMALLEST_PHOTO
    ]
    (folder / "training").mkdir(exist_ok=True)
    chance = random.Random(0)
    for index in range(TRAINING_IMAGES):
        image = _square_of(chance.choice(photos), chance)
        if chance.random() < WITH_OBJECT:
            turn = chance.gauss(0, 20), Image.Resampling.BICUBIC
            cutout = _fitted(chance.choice(objects).rotate(*turn, expand=True), chance)
            left, top = (chance.randint(0, SIDE - size) for size in cutout.size)
            image.paste(cutout, (left, top), cutout)
        image.save(folder / f"training/{index:05}.jpg", quality=95)


def measure(model: str, method: str, output: Path) -> Figures:
    data = ("--calibration", output.with_name("calibration"), "--samples", CALIBRATION_IMAGES)
    shutil.rmtree(output, ignore_errors=True)
    extra = () if method == "magnitude" else data
    report, cost = run("prune", model, "-o", output, "--method", method, *extra)
    score, _ = run("eval", output, "--images", output.with_name("scoring"), "--reference", model)
    return {"score": score, "held_out": report.get("score"), **cost}


def describe(score: Figures | None) -> str:
    if score is None:
        return ""
    if score["agreement"] is None:
        return f"cosine {score['similarity']:.3f}"
    return f"same class {score['agreement']:.1%}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    parser.add_argument("--output", "-o", type=Path, required=True)
    parser.add_argument("--share", type=Path, default=Path("/usr/share"), help="has the packages")
    options = parser.parse_args()
    folder = options.output
    write_data(options.share, folder)

    rows = ["| Method | Other images | Held out by prune | CPU time | Peak memory |"]
    rows.append("|---|" + "--:|" * 4)
    for method in options.methods:
        name = f"{Path(options.model).name}-{method}"
        result = recorded(folder / f"{name}.json", measure, options.model, method, folder / name)
        rows.append(
            f"| {method} | {describe(result['score'])} | {describe(result['held_out'])} | "
            f"{result['cpu_seconds']:.0f} s | {result['peak_bytes'] / 1e9:.1f} GB |"
        )
    print("\n".join(rows))


if __name__ == "__main__":
    main()
