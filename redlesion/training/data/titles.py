"""The names under which the public sources are shown to users."""

SOURCE_TITLES = {
    "idrid-lesions": "IDRiD, lesion set",
    "ddr-lesions": "DDR, lesion set",
    "idrid": "IDRiD",
    "ddr": "DDR",
    "deepdrid": "DeepDRiD",
    "paraguay": "Paraguay",
    "hrf": "HRF",
    "chase": "CHASE_DB1",
    "odir": "ODIR, at 512 px",
    "jsiec": "JSIEC",
    "new-camera": "A clinic never trained on",
}
