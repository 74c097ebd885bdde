// What belongs to this tab: its camera ID and its manual box. It outlives a reload.
// It is in storage only between two loads, so a duplicated tab, which copies the storage, starts anew.

export const tab = { camera: crypto.randomUUID(), box: null, frameSize: "", skipsEmptyScene: false };

function useStorage(action) {
  try {
    action(sessionStorage);
  } catch {} // SecurityError or QuotaExceededError: a reload then starts anew
}

useStorage((storage) => Object.assign(tab, JSON.parse(storage.getItem("tab"))));
addEventListener("pageshow", () => useStorage((storage) => storage.removeItem("tab")));
addEventListener("pagehide", () => useStorage((storage) => storage.setItem("tab", JSON.stringify(tab))));
