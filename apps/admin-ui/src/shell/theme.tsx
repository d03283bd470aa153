import { Monitor, Moon, Sun } from 'lucide-react';
import { useState } from 'react';

const STORAGE_KEY = 'slotwise-theme';
const THEMES = [
  { theme: 'light', label: 'Light theme', Icon: Sun },
  { theme: 'system', label: "The system's theme", Icon: Monitor },
  { theme: 'dark', label: 'Dark theme', Icon: Moon },
];

const savedTheme = () => localStorage.getItem(STORAGE_KEY) ?? 'system';

export function applySavedTheme(): void {
  document.documentElement.dataset.theme = savedTheme();
}

export function ThemeSwitch() {
  const [chosen, setChosen] = useState(savedTheme);
  const choose = (theme: string) => {
    localStorage.setItem(STORAGE_KEY, theme);
    applySavedTheme();
    setChosen(theme);
  };
  return (
    <div className="segments icons" role="group" aria-label="Theme">
      {THEMES.map(({ theme, label, Icon }) => (
        <button
          key={theme}
          aria-label={label}
          title={label}
          aria-pressed={theme === chosen}
          onClick={() => choose(theme)}
        >
          <Icon />
        </button>
      ))}
    </div>
  );
}
