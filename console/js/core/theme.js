// Light or dark: as the system has it, until the reader chooses.

const STORED_AS = "presenced.theme";

const system = () => (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");

export function applyTheme() {
  document.documentElement.style.colorScheme = localStorage.getItem(STORED_AS) ?? "";
}

export function switchTheme() {
  const next = (localStorage.getItem(STORED_AS) ?? system()) === "dark" ? "light" : "dark";
  if (next === system()) localStorage.removeItem(STORED_AS);
  else localStorage.setItem(STORED_AS, next);
  applyTheme();
}
