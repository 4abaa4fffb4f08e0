// A value in localStorage: it persists across reloads and is shared by the tabs of one room.

export class StoredValue {
  #fallbackValue;

  constructor(key, defaultValue, onExternalChange) {
    Object.assign(this, { key, defaultValue });
    addEventListener("storage", (event) => event.key === key && onExternalChange());
  }

  get() {
    try {
      return this.#fallbackValue ?? JSON.parse(localStorage.getItem(this.key)) ?? this.defaultValue;
    } catch {
      return this.defaultValue;
    }
  }

  set(value) {
    try {
      if (value === null) localStorage.removeItem(this.key);
      else localStorage.setItem(this.key, JSON.stringify(value));
      this.#fallbackValue = null;
    } catch {
      this.#fallbackValue = value; // storage is full or disabled
    }
  }
}
