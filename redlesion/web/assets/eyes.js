// One card per eye: its current grade, its grade at the previous visit, and thumbnails.
import { createChip, createElement, setPressed } from "./dom.js"

export class EyeCards {
  constructor(host, { eyes, photographs }, onOpen) {
    this.thumbnails = photographs.map((photograph, index) => {
      const { title, missing, url } = photograph
      const picture = missing ? "–" : createElement("img", { src: `${url}/thumbnail`, alt: "", fetchPriority: "low" })
      return createElement("button", { className: "thumbnail", title, "aria-label": title, onclick: () => onOpen(index) }, picture)
    })
    this.cards = eyes.map(({ side, name, last }) => {
      const eyeThumbnails = this.thumbnails.filter((_, index) => photographs[index].side === side)
      const [grade, card] = [createElement("span"), createElement("div", { className: "eye" })]
      const summary = createElement("div", { onclick: () => eyeThumbnails[0].click() }, createElement("b", {}, name), grade, createElement("small", {}, last))
      card.append(summary, createElement("div", {}, ...eyeThumbnails))
      host.append(card)
      return { card, grade }
    })
  }

  show({ eyes, photographs }, open, seen) {
    this.thumbnails.forEach((button, index) => {
      const { id } = photographs[index]
      setPressed(button, index === open)
      button.classList.toggle("unseen", id !== null && !seen.has(id))
    })
    this.cards.forEach(({ card, grade }, index) => {
      card.ariaCurrent = eyes[index].side === photographs[open].side
      grade.replaceChildren(createChip(eyes[index].chip))
    })
  }
}
