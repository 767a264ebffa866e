// A cache of images and second opinions. Only entries near the open photograph are kept, to bound memory.

export class DownloadCache {
  constructor(signal, onChange) {
    Object.assign(this, { signal, onChange, entries: new Map() })
  }

  /** Return the cached instance of class `Resource` for the photograph's `path`, creating it on first use. */
  get(Resource, photograph, path) {
    const url = `${photograph.url}/${path}`
    if (!this.entries.has(url)) {
      const controller = new AbortController()
      const item = new Resource(photograph.missing ? null : url, AbortSignal.any([controller.signal, this.signal]), this.onChange)
      this.entries.set(url, { item, controller, photograph })
    }
    return this.entries.get(url).item
  }

  retainOnly(photographs) {
    const urls = photographs.map(({ url }) => url)
    for (const [url, { controller, photograph }] of this.entries) {
      if (!urls.includes(photograph.url)) controller.abort(), this.entries.delete(url)
    }
  }
}
