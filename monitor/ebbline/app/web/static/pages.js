// The pages work without this. It keeps the reader's place across a form, and keeps a wall display fresh.
const PLACE = "ebbline place";
let submitting = false;

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.method !== "post") return;
  if (submitting) return event.preventDefault();
  submitting = true;
  setTimeout(() => (submitting = false), 10000); // the reader may have stopped the page from loading
  if (!form.id) return;
  // Without script, the anchor at the end of `back` brings the form into view.
  form.elements.back.value = form.elements.back.value.split("#")[0];
  const place = { id: form.id, top: form.getBoundingClientRect().top, value: event.submitter?.value, scroll: scrollY };
  sessionStorage.setItem(PLACE, JSON.stringify(place));
});

const place = document.querySelector("nav") && JSON.parse(sessionStorage.getItem(PLACE));
if (place) {
  sessionStorage.removeItem(PLACE);
  const form = document.getElementById(place.id);
  scrollTo(0, form ? scrollY + form.getBoundingClientRect().top - place.top : place.scroll);
  const buttons = [...(form?.querySelectorAll("button") ?? [])];
  (buttons.find((button) => button.value === place.value) ?? buttons[0])?.focus({ preventScroll: true });
}

const seconds = document.querySelector("[data-refresh]")?.dataset.refresh;
if (seconds) {
  const inUse = (field) => field === document.activeElement || field.value !== field.defaultValue;
  setInterval(() => [...document.querySelectorAll("input")].some(inUse) || location.reload(), seconds * 1000);
}
