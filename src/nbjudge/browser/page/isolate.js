// A static site's service worker. It adds the two headers with which a browser allows shared
// memory, since most hosts of static files cannot be told to send them.

self.addEventListener("install", () => self.skipWaiting());
self.addEventListener("activate", (event) => event.waitUntil(self.clients.claim()));
self.addEventListener("fetch", (event) => {
  const needsHeaders = ["document", "iframe", "worker"].includes(event.request.destination);
  if (needsHeaders) event.respondWith(fetch(event.request).then(isolated));
});

function isolated(response) {
  if (response.status === 0) return response; // a redirect, which the browser follows itself
  const headers = new Headers(response.headers);
  headers.set("Cross-Origin-Opener-Policy", "same-origin");
  headers.set("Cross-Origin-Embedder-Policy", "require-corp");
  return new Response(response.body, { status: response.status, headers });
}
