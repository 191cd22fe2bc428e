// The service worker, which lets the review page open with no signal. The page holds no data, so one copy serves all links.

// How long to wait for the service's current page before using the stored one.
const PATIENCE_MS = 1500;
const PAGE = "./";

async function storedPage() {
  return (await caches.open("review page")).match(PAGE);
}

async function fetchAndStore(request) {
  const response = await fetch(request);
  if (response.ok && response.headers.has("X-Review-Page")) {
    await (await caches.open("review page")).put(PAGE, new Response(response.clone().body, response));
  }
  return response;
}

async function page(request) {
  const stored = await storedPage();
  const current = fetchAndStore(request);
  if (!stored) return current;
  // A proxy answers with an error page of its own while the service is down.
  const currentOrStored = current.then((response) => (response.ok ? response : stored), () => stored);
  return Promise.race([currentOrStored, new Promise((resolve) => setTimeout(resolve, PATIENCE_MS, stored))]);
}

addEventListener("install", (event) => {
  skipWaiting();
  event.waitUntil(fetchAndStore(PAGE).then(storedPage).then((stored) => stored ?? Promise.reject(new Error("No page"))));
});

addEventListener("fetch", (event) => {
  if (event.request.mode === "navigate") event.respondWith(page(event.request));
});
