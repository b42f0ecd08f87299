"""Small imitations of how well-known data sets are published, with made-up pictures whose true labels are known."""

import io
import json
import random
import shutil
import tarfile
from pathlib import Path

import numpy as np
import openpyxl
from PIL import Image

from tests.support.scans import dicom_file

SETS = {}
WORD, SQUARE = (100, 32), (24, 24)


class Builder:
    """``truth`` has each picture's label and split, by its bytes."""

    def __init__(self, root):
        self.root, self.truth, self.random = Path(root), {}, random.Random(0)

    def picture(self, label, role="train", size=SQUARE, kind="PNG"):
        pixels = np.random.default_rng(len(self.truth)).integers(0, 256, (size[1], size[0], 3), np.uint8)
        Image.fromarray(pixels).save(file := io.BytesIO(), kind)
        self.truth[file.getvalue()] = (None if label is None else str(label), role)
        return file.getvalue()

    def image(self, name, label, role="train", size=SQUARE):
        self.write(name, self.picture(label, role, size, Image.registered_extensions()[Path(name).suffix.lower()]))

    def write(self, name, content):
        file = self.root / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content if isinstance(content, bytes) else "".join(f"{line}\n" for line in content).encode())

    def assign(self, file, role):
        """Put a picture that is written already into a split."""
        picture = file.read_bytes()
        self.truth[picture] = (self.truth[picture][0], role)

    def word(self):
        return "".join(self.random.choices("abcdefghkmnpr", k=self.random.randint(4, 7)))

    def folders(self, prefix, classes, role="train", count=6, suffix="jpg"):
        for name in classes:
            for n in range(count):
                self.image(f"{prefix}{name}/{role}{len(self.truth)}_{n}.{suffix}", name, role)


def write_tar(path, members):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, "w") as archive:
        for name, content in members:
            info = tarfile.TarInfo(name)
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))


def write_parquet(path, pictures, labels, names=None, **options):
    import pyarrow
    import pyarrow.parquet

    table = pyarrow.table({"image": [{"bytes": each, "path": None} for each in pictures], "label": labels})
    if names:
        features = {"image": {"_type": "Image"}, "label": {"names": names, "_type": "ClassLabel"}}
        table = table.replace_schema_metadata({"huggingface": json.dumps({"info": {"features": features}})})
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pyarrow.parquet.write_table(table, path, **options)


def published(refusal=None, then=()):
    """``refusal`` is what init first says, and ``then`` the options that it advises."""

    def register(build):
        SETS[build.__name__] = (build, refusal, then)

    return register


PETS = ["cat", "dog", "fox"]


@published()
def flower_photos(b):
    b.folders("flower_photos/", ["daisy", "roses", "tulips"])
    names = [file.relative_to(b.root / "flower_photos") for file in sorted(b.root.rglob("*.jpg"))]
    credits = [f"{name} CC-BY by Someone {n} - https://example.org/photos/{n}/" for n, name in enumerate(names)]
    b.write("flower_photos/LICENSE.txt", ["All images are licensed under CC-BY.", "", *credits])
    b.write("flower_photos/sources.txt", credits)
    b.write(
        "flower_photos/metadata.csv", ["file,camera,width", *(f"{x},{'ab'[n % 2]},24" for n, x in enumerate(names))]
    )


@published()
def intel_scenes(b):
    b.folders("seg_train/seg_train/", ["forest", "sea"])
    b.folders("seg_test/seg_test/", ["forest", "sea"], "test")
    for n in range(6):
        b.image(f"seg_pred/seg_pred/{n}.jpg", None, None)


@published()
def vehicles_with_a_class_named_train(b):
    b.folders("", ["bus", "car", "train"])


@published()
def tiny_imagenet(b):
    classes = ["n01443537", "n01629819", "n01641577"]
    b.write("wnids.txt", classes)
    b.write("words.txt", [f"{name}\tan animal" for name in classes])
    for name in classes:
        for n in range(6):
            b.image(f"train/{name}/images/{name}_{n}.JPEG", name)
        b.write(f"train/{name}/{name}_boxes.txt", [f"{name}_{n}.JPEG\t{n}\t{n + 1}\t6{n}\t5{n}" for n in range(6)])
    for n in range(9):
        b.image(f"val/images/val_{n}.JPEG", classes[n % 3], "eval")
        b.image(f"test/images/test_{n}.JPEG", None, None)
    b.write("val/val_annotations.txt", [f"val_{n}.JPEG\t{classes[n % 3]}\t{n % 2}\t{n}\t4{n}\t62" for n in range(9)])


@published()
def gtsrb(b):
    header = "Width,Height,Roi.X1,Roi.Y1,Roi.X2,Roi.Y2,ClassId,Path"
    for file, role in (("Train", "train"), ("Test", "test")):
        names = [f"Train/{n % 3}/{n:05}.png" if role == "train" else f"Test/{n:05}.png" for n in range(18)]
        for n, name in enumerate(names):
            b.image(name, n % 3, role)
        b.write(
            f"{file}.csv", [header, *(f"2{n},2{n % 5},5,{n % 2},22,2{n % 4},{n % 3},{x}" for n, x in enumerate(names))]
        )
    for n in range(3):
        b.image(f"Meta/{n}.png", None, None)
    b.write("Meta.csv", ["Path,ClassId,ShapeId", *(f"Meta/{n}.png,{n},{n % 2}" for n in range(3))])


@published()
def dog_breeds(b):
    ids = [f"{b.random.getrandbits(64):016x}" for _ in range(24)]
    for n, name in enumerate(ids):
        b.image(f"train/{name}.jpg", PETS[n % 3]) if n < 18 else b.image(f"test/{name}.jpg", None, None)
    b.write("labels.csv", ["id,breed", *(f"{name},{PETS[n % 3]}" for n, name in enumerate(ids[:18]))])
    b.write("sample_submission.csv", ["id,cat,dog,fox", *(f"{name},0.3,0.3,0.3" for name in ids[18:])])


@published()
def kaggle_cifar(b):
    for n in range(1, 19):
        b.image(f"train/{n}.png", PETS[n % 3])
        b.image(f"test/{n}.png", None, None)
    b.write("trainLabels.csv", ["id,label", *(f"{n},{PETS[n % 3]}" for n in range(1, 19))])
    b.write("sampleSubmission.csv", ["id,label", *(f"{n},cat" for n in range(1, 19))])


@published()
def dogs_vs_cats_in_zips(b):
    for n in range(18):
        b.image(f"train/{PETS[n % 2]}.{n // 2}.jpg", PETS[n % 2])
        b.image(f"test1/{n}.jpg", None, None)
    for name in ("train", "test1"):
        shutil.make_archive(b.root / name, "zip", b.root, name)
        shutil.rmtree(b.root / name)


@published("several columns may be the labels", ["--label-column", "dx"])
def ham10000(b):
    rows = []
    for n in range(36):
        label = ["bkl", "nv", "mel"][n // 2 % 3]
        b.image(f"HAM10000_images_part_{1 + n % 2}/ISIC_{n:07}.jpg", label)
        rows.append(f"HAM_{n // 2:07},ISIC_{n:07},{label},{'histo' if n % 5 else 'consensus'},{30 + n}.0,{'mf'[n % 2]}")
    b.write("HAM10000_metadata.csv", ["lesion_id,image_id,dx,dx_type,age,sex", *rows])


@published()
def isic_2019(b):
    classes = ["MEL", "NV", "BCC"]
    for n in range(18):
        b.image(f"ISIC_2019_Training_Input/ISIC_{n:07}.jpg", classes[n % 3])
    rows = [f"ISIC_{n:07}," + ",".join(f"{float(k == n % 3)}" for k in range(4)) for n in range(18)]
    b.write("ISIC_2019_Training_GroundTruth.csv", ["image,MEL,NV,BCC,UNK", *rows])
    rows = [f"ISIC_{n:07},{20 + n},{'head' if n % 4 else 'torso'},{'mf'[n % 2]}" for n in range(18)]
    b.write("ISIC_2019_Training_Metadata.csv", ["image,age_approx,anatom_site_general,sex", *rows])


@published()
def cub_200(b):
    b.folders("CUB_200_2011/images/", ["001.Albatross", "002.Auklet"])
    names = [file.relative_to(b.root / "CUB_200_2011/images") for file in sorted(b.root.rglob("*.jpg"))]
    b.write("CUB_200_2011/images.txt", [f"{n} {name}" for n, name in enumerate(names, 1)])
    b.write("CUB_200_2011/image_class_labels.txt", [f"{n} {1 + n // 7}" for n in range(1, 13)])
    b.write("CUB_200_2011/train_test_split.txt", [f"{n} {n % 2}" for n in range(1, 13)])
    b.write("CUB_200_2011/classes.txt", ["1 001.Albatross", "2 002.Auklet"])
    for name in names[1::2]:
        b.assign(b.root / "CUB_200_2011/images" / name, "test")


@published()
def food_101(b):
    b.folders("food-101/images/", ["apple_pie", "waffles"])
    ids = [f"{file.parent.name}/{file.stem}" for file in sorted(b.root.rglob("*.jpg"))]
    for name in ids[1::2]:
        b.assign(b.root / f"food-101/images/{name}.jpg", "test")
    b.write("food-101/meta/train.txt", ids[::2])
    b.write("food-101/meta/test.txt", ids[1::2])
    b.write("food-101/meta/classes.txt", ["apple_pie", "waffles"])
    b.write("food-101/meta/train.json", [json.dumps({"apple_pie": ids[:6:2], "waffles": ids[6::2]})])


@published("several columns may be the labels", ["--label-column", "2"])
def oxford_pets(b):
    rows = {"train": [], "test": []}
    for n in range(36):
        role, name = "train" if n % 2 else "test", f"{['Bengal', 'pug', 'beagle'][n % 3]}_{n}"
        b.image(f"images/{name}.jpg", 1 + n % 3, role)
        b.image(f"annotations/trimaps/{name}.png", None, None)
        rows[role].append(f"{name} {1 + n % 3} {1 + (n % 3 > 0)} {max(1, n % 3)}")
    b.write("annotations/trainval.txt", rows["train"])
    b.write("annotations/test.txt", rows["test"])


@published("--layout subfolders", ["--layout", "subfolders"])
def pacs(b):
    b.folders("photo/", ["dog", "house"])
    b.folders("sketch/", ["dog", "house"])


@published()
def class_folders_by_patient(b):
    for patient in range(4):
        b.folders(f"patient{patient}/", ["benign", "malignant"], count=3)


@published()
def covid_radiography(b):
    for n in range(18):
        name = ["COVID", "Normal"][n % 2]
        b.image(f"{name}/images/{name}-{n}.png", name)
        b.image(f"{name}/masks/{name}-{n}.png", None, None)


@published()
def splits_within_classes(b):
    for n in range(24):
        role = "train" if n % 4 else "test"
        b.image(f"{PETS[n % 3]}/{role}/{n}.png", PETS[n % 3], role)


@published()
def a_test_folder_among_the_classes(b):
    b.folders("", PETS)
    for n in range(6):
        b.image(f"test/{n}.png", None, None)


@published()
def state_farm(b):
    b.folders("imgs/train/", ["c0", "c1"], count=10)
    files = sorted(b.root.rglob("*.jpg"))
    b.write(
        "driver_imgs_list.csv",
        ["subject,classname,img", *(f"p{n % 5},{f.parent.name},{f.name}" for n, f in enumerate(files))],
    )
    for n in range(6):
        b.image(f"imgs/test/img_{n}.jpg", None, None)


@published()
def birds_525(b):
    rows = []
    for folder, role in (("train", "train"), ("valid", "eval"), ("test", "test")):
        for n in range(12):
            b.image(name := f"{folder}/{PETS[n % 3].upper()}/{n}.jpg", PETS[n % 3].upper(), role)
            rows.append(f"{n % 3}.0,{name},{PETS[n % 3].upper()},{folder},Animal {'xyz'[n % 3]}")
    b.write("birds.csv", ["class id,filepaths,labels,data set,scientific name", *rows])


@published()
def imagenette(b):
    rows = []
    for n in range(24):
        folder, role = ("train", "train") if n % 4 else ("val", "eval")
        b.image(name := f"{folder}/n0{n % 3}/{n}.JPEG", f"n0{n % 3}", role)
        rows.append(f"{name},n0{n % 3},n0{(n + (n % 7 == 0)) % 3},{role == 'eval'}")
    b.write("noisy_imagenette.csv", ["path,noisy_labels_0,noisy_labels_25,is_valid", *rows])


@published()
def pandas_table_with_a_split_column(b):
    rows = []
    for n in range(24):
        role = ["train", "train", "eval", "test"][n % 4]
        b.image(f"pics/{n}.png", PETS[n % 3], role)
        rows.append(f"{n},{n}.png,{role.replace('eval', 'val')},{PETS[n % 3]}")
    b.write("data.csv", ["# exported for training", ",filename,split,species", *rows])


@published()
def numbers_with_a_class_list(b):
    for role, name in (("train", "train"), ("eval", "val")):
        for n in range(12):
            b.image(f"images/{name}{n}.jpg", PETS[n % 3], role)
        b.write(f"meta/{name}.txt", [f"{name}{n}.jpg {n % 3}" for n in range(12)])
    b.write("meta/classes.txt", PETS)


@published()
def roboflow_multiclass(b):
    for folder, role in (("train", "train"), ("valid", "eval"), ("test", "test")):
        for n in range(12):
            b.image(f"{folder}/p{n}_jpg.rf.{folder}.jpg", PETS[n % 3], role)
        rows = [f"p{n}_jpg.rf.{folder}.jpg, " + ", ".join(str(int(k == n % 3)) for k in range(3)) for n in range(12)]
        b.write(f"{folder}/_classes.csv", ["filename, cat, dog, fox", *rows])
    b.write("README.roboflow.txt", ["This dataset was exported on some day."])


@published()
def hugging_face_image_folder(b):
    for role in ("train", "test"):
        words = [f"{b.word()} {b.word()}" for _ in range(12)]
        for n, word in enumerate(words):
            b.image(f"data/{role}/{n}.png", word, role, WORD)
        b.write(
            f"data/{role}/metadata.jsonl",
            [json.dumps({"file_name": f"{n}.png", "text": x}) for n, x in enumerate(words)],
        )


@published()
def hugging_face_parquet(b):
    for name, role in (("train-00000-of-00002", "train"), ("train-00001-of-00002", "train"), ("validation-0", "eval")):
        labels = [n % 3 for n in range(9)]
        write_parquet(b.root / f"data/{name}.parquet", [b.picture(PETS[n], role) for n in labels], labels, PETS)
    write_parquet(b.root / "data/test-0.parquet", [b.picture(None, None) for _ in range(4)], [-1] * 4, PETS)
    b.write("README.md", ["A data set."])


@published()
def webdataset_shards(b):
    for name, role in (("train-000", "train"), ("train-001", "train"), ("train-002", "train"), ("val-000", "eval")):
        samples = [((f"{n}.png", b.picture(n % 3, role)), (f"{n}.cls", b"%d" % (n % 3))) for n in range(6)]
        write_tar(b.root / f"{name}.tar", [member for sample in samples for member in sample])


@published()
def label_studio(b):
    tasks = []
    for n in range(18):
        b.image(f"images/photo {n}.jpg", PETS[n % 3])
        result = {"value": {"choices": [PETS[n % 3]]}, "from_name": "choice", "type": "choices", "id": b.word()}
        data = {"image": f"/data/upload/3/{b.random.getrandbits(32):08x}-photo%20{n}.jpg"}
        tasks.append({"id": n + 1, "annotations": [{"result": [result], "lead_time": n / 7}], "data": data})
    b.write("project-3-at-2024.json", [json.dumps(tasks, indent=1)])


@published()
def cvat(b):
    for n in range(18):
        b.image(f"images/{n}.jpg", PETS[n % 3])
    images = [f'<image id="{n}" name="{n}.jpg"><tag label="{PETS[n % 3]}"/></image>' for n in range(18)]
    b.write("annotations.xml", ["<annotations>", *images, "</annotations>"])


@published()
def mjsynth(b):
    words, rows = sorted(b.word() for _ in range(18)), []
    for n, word in enumerate(words):
        b.image(name := f"{1 + n % 3}/{1 + n % 2}/{n + 5}_{word}_{n}.jpg", word, size=WORD)
        rows.append(f"./{name} {n}")
    b.write("annotation_train.txt", rows)
    b.write("imlist.txt", [row.split()[0] for row in rows])
    b.write("lexicon.txt", words)


@published("several columns may be the labels", ["--label-column", "9-"])
def iam_words(b):
    rows = ["#--- words.txt ---#", "# format: a01-000u-00-00 ok 154 408 768 27 51 AT A", "#"]
    for n in range(18):
        name, word = f"a0{n % 2}-000u-00-{n:02}", b.word() if n else "M Ps"
        b.image(f"words/a0{n % 2}/a0{n % 2}-000u/{name}.png", word, size=WORD)
        rows.append(
            f"{name} {'ok' if n % 5 else 'err'} 154 {400 + n} 7{n % 3}8 2{n} 51 {'NN' if n % 2 else 'AT'} {word}"
        )
    b.write("words.txt", rows)


@published()
def icdar_2013(b):
    for folder, role in (("Challenge2_Training_Task3_Images_GT", "train"), ("Challenge2_Test_Task3_Images", "test")):
        words = [b.word() for _ in range(12)]
        for n, word in enumerate(words):
            b.image(f"{folder}/word_{n}.png", word, role, WORD)
        name = f"{folder}/gt.txt" if role == "train" else "Challenge2_Test_Task3_GT.txt"
        b.write(name, [f'word_{n}.png, "{word}"' for n, word in enumerate(words)])


@published()
def handwritten_names(b):
    for name, role in (("train", "train"), ("validation", "eval")):
        words = [b.word().upper() for _ in range(12)]
        for n, word in enumerate(words):
            b.image(f"{name}_v2/{name}/{name.upper()}_{n:05}.jpg", word, role, WORD)
        rows = [f"{name.upper()}_{n:05}.jpg,{word}" for n, word in enumerate(words)]
        b.write(f"written_name_{name}_v2.csv", ["FILENAME,IDENTITY", *rows])


@published()
def captchas(b):
    for _ in range(18):
        word = "".join(b.random.choices("2345678bcdefgmnpwxy", k=5))
        b.image(f"samples/{word}.png", word, size=WORD)


@published()
def gt4histocr(b):
    for n in range(18):
        b.image(f"{['1471-Orthographia', '1499-Chronik'][n % 2]}/{n:05}.nrm.png", text := f"{b.word()} ſ", size=WORD)
        b.write(f"{['1471-Orthographia', '1499-Chronik'][n % 2]}/{n:05}.gt.txt", [text])


@published()
def texts_in_a_twin_folder(b):
    for n in range(18):
        b.image(f"img/{n}.png", word := b.word(), size=WORD)
        b.write(f"txt/{n}.txt", [word])


@published()
def a_label_file_for_each_book(b):
    for book in ("Emma", "Ulysses"):
        words = [b.word() for _ in range(9)]
        for n, word in enumerate(words):
            b.image(f"{book}/{n}.png", word, size=WORD)
        b.write(f"{book}/labels.tsv", [f"{n}.png\t{word}" for n, word in enumerate(words)])


@published("--label-pattern", ["--label-pattern", r"\d+_(\d)_.*"])
def utk_face(b):
    for n in range(18):
        b.image(f"UTKFace/{20 + n}_{n % 2}_{n % 4}_2017{n:08}.jpg.chip.jpg", n % 2)


@published()
def cassava(b):
    for n in range(18):
        b.image(f"train_images/{n}.jpg", PETS[n % 3])
    b.write("train.csv", ["image_id,label", *(f"{n}.jpg,{n % 3}" for n in range(18))])
    b.write("label_num_to_disease_map.json", [json.dumps(dict(enumerate(PETS)))])


@published()
def flowers_with_a_map_of_names(b):
    for folder, role in (("train", "train"), ("valid", "eval")):
        for n in range(12):
            b.image(f"flowers/{folder}/{1 + n % 3}/image_{n}.jpg", PETS[n % 3], role)
    b.write("cat_to_name.json", [json.dumps({"3": "fox", "1": "cat", "2": "dog"})])


@published()
def synsets_with_keras_index(b):
    for n in range(18):
        b.image(f"train/n0{n % 3}5/{n}.JPEG", PETS[n % 3])
    b.write("imagenet_class_index.json", [json.dumps({k: [f"n0{k}5", name] for k, name in enumerate(PETS)})])


def celeba(b, header, separator, suffix, attributes, partition):
    rows, marks = [], []
    for n in range(40):
        flags, split = [n % 2, n % 3 == 0, n % 5 < 2], [0, 0, 0, 0, 1, 2, 0][n % 7]
        tags = ", ".join(name for name, flag in zip(["Bald", "Male", "Young"], flags, strict=True) if flag)
        b.image(f"img_align_celeba/{n:06}.jpg", tags, ["train", "eval", "test"][split])
        rows.append(separator.join([f"{n:06}.jpg", *(("-1", " 1")[flag] for flag in flags)]).replace(", ", ","))
        marks.append(f"{n:06}.jpg{separator}{split}")
    b.write(f"{attributes}list_attr_celeba.{suffix}", [*header, *rows])
    b.write(f"{partition}list_eval_partition.{suffix}", ["image_id,partition"] * (suffix == "csv") + marks)


@published()
def celeba_as_published(b):
    celeba(b, ["40", "Bald Male Young "], " ", "txt", "Anno/", "Eval/")


@published()
def celeba_from_kaggle(b):
    celeba(b, ["image_id,Bald,Male,Young"], ",", "csv", "", "")


@published()
def mura(b):
    for folder, role in (("train", "train"), ("valid", "eval")):
        studies, paths = [], []
        for n in range(12):
            patient = f"XR_{['HAND', 'ELBOW'][n % 3 == 0]}/patient{n + 100 * (role == 'eval'):05}"
            study = f"MURA-v1.1/{folder}/{patient}/study1_{['negative', 'positive'][n % 2]}/"
            for view in (1, 2):
                b.image(f"{study}image{view}.png", n % 2, role)
                paths.append(f"{study}image{view}.png")
            studies.append(f"{study},{n % 2}")
        b.write(f"MURA-v1.1/{folder}_labeled_studies.csv", studies)
        b.write(f"MURA-v1.1/{folder}_image_paths.csv", paths)


@published()
def a_label_for_each_patients_folder_of_scans(b):

    for n in range(24):
        scan = dicom_file(np.random.default_rng(n).integers(0, 4000, (24, 24)).astype(np.uint16), PatientID=str(n // 2))
        b.truth[scan] = (["ill", "well"][n // 2 % 2], "train")
        b.write(f"scans/A{n // 2:03}/IM{n % 2:04}", scan)
    b.write("labels.csv", ["patient,label", *(f"A{n:03},{['ill', 'well'][n % 2]}" for n in range(12))])


@published()
def a_row_for_each_tag(b):
    rows = []
    for n in range(24):
        tags = [PETS[n % 3], *(["sofa"] if n % 4 == 0 else [])]
        b.image(f"images/{n}.jpg", ", ".join(tags))
        rows += [f"{n}.jpg,{tag}" for tag in tags]
    b.write("labels.csv", ["image,label", *sorted(rows, key=lambda row: row.split(",")[1])])


@published()
def a_workbook_with_a_title_and_a_sheet_of_notes(b):
    book = openpyxl.Workbook()
    book.active.append(["Labelled in the spring"])
    sheet = book.create_sheet("labels")
    for row in (["Inspection 7"], [], ["File name", "Grade"]):
        sheet.append(row)
    for n in range(18):
        b.image(f"photos/{n}.jpg", 1 + n % 3)
        sheet.append([f"{n}.jpg", float(1 + n % 3)])
    book.save(b.root / "labels.xlsx")
    b.write("~$labels.xlsx", b"a lock")


@published()
def a_workbook_with_a_sheet_for_each_split(b):
    book = openpyxl.Workbook()
    for name, role in (("Train", "train"), ("Test", "test")):
        sheet = book.create_sheet(name)
        sheet.append(["image", "text"])
        for n in range(12):
            b.image(f"crops/{name}{n}.png", text := f'{b.word()}, "{n}"', role, WORD)
            sheet.append([f"{name}{n}.png", text])
    book.save(b.root / "labels.xlsx")


@published()
def numbered_images_beside_a_numbered_class_list(b):
    for n in range(18):
        b.image(f"{PETS[n % 3]}/{n}.jpg", PETS[n % 3])
    b.write("labels.txt", [f"{n} {name}" for n, name in enumerate(PETS)])


@published()
def waterbirds(b):
    splits = [[0, 0, 0, 1, 2][n % 5] for n in range(30)]
    for n, split in enumerate(splits):
        b.image(f"images/{n}.jpg", n % 2, ["train", "eval", "test"][split])
    b.write("metadata.csv", ["img_filename,y,split", *(f"images/{n}.jpg,{n % 2},{x}" for n, x in enumerate(splits))])


@published()
def malaria_with_its_copy(b):
    b.folders("", ["Parasitized", "Uninfected"])
    b.folders("cell_images/", ["Parasitized", "Uninfected"], None)


@published()
def breast_ultrasound(b):
    for n in range(18):
        name = ["benign", "malignant"][n % 2]
        b.image(f"{name}/{name} ({n}).png", name)
        b.image(f"{name}/{name} ({n})_mask.png", None, None)


@published()
def a_shop_that_sells_masks(b):
    b.folders("", ["gloves", "gowns", "masks"])


@published("--layout subfolders", ["--layout", "subfolders"])
def lung_and_colon(b):
    b.folders("colon_image_sets/", ["colon_aca", "colon_n"])
    b.folders("lung_image_sets/", ["lung_aca", "lung_n"])


@published("several columns may be the labels", ["--label-column", "3"])
def covidx(b):
    labels = ["positive", "negative"] * 9
    for n, label in enumerate(labels):
        b.image(f"train/x{n}.png", label)
    b.write("train.txt", [f"{n} x{n}.png {label} {'cohen' if n % 3 else 'rsna'}" for n, label in enumerate(labels)])


@published()
def fiftyone(b):
    for n in range(18):
        b.image(f"data/{n:06}.jpg", PETS[n % 3])
    b.write("labels.json", [json.dumps({"classes": PETS, "labels": {f"{n:06}": n % 3 for n in range(18)}})])


@published()
def ids_and_words_between_bars(b):
    lines = ["|".join(b.word() for _ in range(3)) for _ in range(18)]
    for n, line in enumerate(lines):
        b.image(f"lines/270-{n:02}.png", line, size=WORD)
    b.write("transcription.txt", [f"270-{n:02} {line}" for n, line in enumerate(lines)])
