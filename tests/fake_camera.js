// Runs before the page's scripts. It collects errors, and replaces the camera with a canvas.
() => {
  if (!location.protocol.startsWith("http")) return;
  const FRAME_INTERVAL_MS = 150;
  const canvas = document.createElement("canvas");
  const sendRequest = fetch;
  const requests = new EventTarget();
  let [image, resolveFirstImage] = [];
  const firstImage = new Promise((resolve) => (resolveFirstImage = resolve));
  const drawImage = () => canvas.getContext("2d").drawImage(image, 0, 0);

  window.errors = [];
  addEventListener("error", ({ message }) => errors.push(message));
  addEventListener("unhandledrejection", ({ reason }) => errors.push(String(reason)));
  addEventListener("securitypolicyviolation", ({ blockedURI }) => errors.push(blockedURI));

  if (location.hash === "#restricted") {
    window.deniesCamera = true;
    Object.defineProperty(window, "sessionStorage", {
      get() {
        throw new DOMException("Access is denied", "SecurityError");
      },
    });
  }

  window.fetch = (url, options) => {
    if (url.startsWith("/api/track")) requests.dispatchEvent(new Event("frame"));
    return sendRequest(url, options);
  };

  navigator.mediaDevices.getUserMedia = async () => {
    if (window.deniesCamera) throw new DOMException("Denied", "NotAllowedError");
    await firstImage;
    // Frames during an edit would only cost CPU time.
    setInterval(() => window.pausesCamera || document.body.matches(".editing") || drawImage(), FRAME_INTERVAL_MS);
    return canvas.captureStream();
  };

  // It resolves when a frame of this image has been sent, and the next request shows that it was answered.
  window.showImage = async (base64) => {
    image = await createImageBitmap(new Blob([Uint8Array.from(atob(base64), (c) => c.charCodeAt(0))]));
    if (canvas.width !== image.width) [canvas.width, canvas.height] = [image.width, image.height];
    drawImage();
    resolveFirstImage();
    for (let count = 0; count < 3; count += 1) {
      await new Promise((resolve) => requests.addEventListener("frame", resolve, { once: true }));
    }
  };
}
