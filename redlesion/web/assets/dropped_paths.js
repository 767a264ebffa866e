// Keeps the directories of files that are dragged onto a drop box: they often identify the patient.
// Streamlit uploads a file under its webkitRelativePath, which Chromium sets only in the file chooser.
// For a dragged directory, Streamlit's drop zone records the path as relativePath instead.
const native = Object.getOwnPropertyDescriptor(File.prototype, "webkitRelativePath")

Object.defineProperty(File.prototype, "webkitRelativePath", {
  ...native,
  get() {
    const dragged = (this.relativePath ?? "").replace(/^\.?\//, "")
    return native.get.call(this) || (dragged.includes("/") ? dragged : "")
  },
})
