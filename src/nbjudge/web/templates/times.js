// Shows times in the reader's own zone, and how long is left. That goes by the server's clock.
function showTimes() {
  const languageOf = (element) => element.closest("[lang]").lang;
  for (const time of document.querySelectorAll("time[datetime]")) {
    const moment = new Date(time.dateTime);
    time.textContent = moment.toLocaleString(languageOf(time) === "en" ? "en-GB" : languageOf(time), {
      year: moment.getFullYear() === new Date().getFullYear() ? undefined : "numeric",
      month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", timeZoneName: "short",
    });
  }
  for (const left of document.querySelectorAll("[data-seconds]")) {
    left.endsAt ??= Date.now() + left.dataset.seconds * 1000;
    const minutes = (left.endsAt - Date.now()) / 60000;
    const [unit, length] = minutes >= 2880 ? ["day", 1440] : minutes >= 120 ? ["hour", 60] : ["minute", 1];
    const amount = minutes >= 1 ? [Math.floor(minutes / length), unit] : [Math.floor(minutes * 60), "second"];
    const inTime = new Intl.RelativeTimeFormat(languageOf(left)).format(...amount);
    left.textContent = minutes > 0 ? inTime : left.dataset.over;
    left.className = `tag ${minutes < 1440 ? "part" : "idle"}`;
    left.hidden = false;
  }
}
addEventListener("DOMContentLoaded", () => {
  showTimes();
  if (document.querySelector("[data-seconds]")) setInterval(showTimes, 5000);
});
